apiVersion: v2
name: dhmd
description: One run of dhmd, as a DaskJob of the dask-kubernetes operator
type: application
version: 0.2.0
