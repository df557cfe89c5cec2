"""Run `dhmd denoise` or `dhmd fit` on workers that SLURM starts. Edit the sizes for your site.

    sbatch --time 8:00:00 --mem 4G --requeue --wrap 'python deploy/slurm.py denoise IN OUT'

The input, the output and this Python environment must be on a file system that the nodes share.
"""

import sys

from dask_jobqueue import SLURMCluster

from dhmd_dask.cli import main

if __name__ == "__main__":
    with SLURMCluster(
        cores=8,
        processes=8,  # One thread each.
        memory="16GiB",  # For the whole SLURM job: `processes` times the limit from `dhmd plan`.
        walltime="08:00:00",
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        cluster.scale(jobs=4)
        # Queues are slow, so wait an hour for the first worker.
        options = ["--scheduler", cluster.scheduler_address, "--wait", "3600", "--resume"]
        status = main([*sys.argv[1:], *options])
    sys.exit(status)
