# From the root of the repository: docker build --file deploy/Dockerfile --tag IMAGE .
ARG BASE=python:3.14.8-slim-bookworm

FROM ${BASE} AS build
WORKDIR /src
# The libraries are a layer of their own, so that a change to the code does not fetch them again.
COPY deploy/requirements.txt deploy/
RUN python -m venv /opt/dhmd \
    && /opt/dhmd/bin/pip install --no-cache-dir --no-deps --only-binary :all: \
        --requirement deploy/requirements.txt
COPY pyproject.toml README.md ./
COPY dhmd_dask dhmd_dask
RUN /opt/dhmd/bin/pip install --no-cache-dir --no-deps . \
    && /opt/dhmd/bin/pip check \
    && /opt/dhmd/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
# A user with no name breaks getpass.getuser(), which libraries call to find their caches.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp dhmd
COPY --from=build /opt/dhmd /opt/dhmd
ENV PATH=/opt/dhmd/bin:$PATH PYTHONUNBUFFERED=1
# As a number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /tmp
CMD ["dhmd", "--help"]
