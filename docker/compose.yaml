# From the folder that holds the data:
#   export DATA=$PWD RUN_AS=$(id -u):$(id -g)
#   docker compose -f PATH/TO/compose.yaml run --rm gpu resample in.parquet out.parquet --target label
name: gpusmote

x-common: &common
  user: ${RUN_AS:-10001:10001}
  read_only: true
  network_mode: none
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  volumes:
    - ${DATA:?set DATA to the folder that holds the data}:/data
    - cache:/var/cache/gpusmote

services:
  gpu:
    <<: *common
    image: gpusmote:gpu
    pull_policy: build
    build: { context: .., dockerfile: docker/Dockerfile, target: gpu }
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
  cpu:
    <<: *common
    image: gpusmote:cpu
    pull_policy: build
    build: { context: .., dockerfile: docker/Dockerfile, target: cpu }

volumes:
  cache:
