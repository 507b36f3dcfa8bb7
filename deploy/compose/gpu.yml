# Gives the learner an NVIDIA GPU. Needs the NVIDIA Container Toolkit.
# docker compose -f docker-compose.yml -f deploy/compose/gpu.yml up
x-image: &image
  image: ${UNDERSTUDY_IMAGE:-understudy:gpu}

x-gpu: &gpu
  <<: *image
  # Some versions of the toolkit mount the Vulkan driver only under their own runtime.
  runtime: nvidia
  # Without `graphics`, the GPU is passed in but Vulkan cannot see it.
  environment:
    NVIDIA_DRIVER_CAPABILITIES: graphics,compute,utility
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu, graphics, compute, utility]

services:
  token:
    <<: *image
    build:
      args:
        # NVIDIA's Vulkan driver loads these, even with no display.
        GPU_PACKAGES: libegl1 libxext6
  check:
    <<: *gpu
    entrypoint: [learn, --check, --set, device=wgpu]
  learner:
    <<: *gpu
    entrypoint: >-
      learn --restart --replay replay:7450 --give-up-after ${UNDERSTUDY_GIVE_UP_AFTER:-600}
      --set device=wgpu
  replay: *image
  actor: *image
  results: *image
