ARG RUST_IMAGE=rust:1.95-slim-bookworm
ARG BASE_IMAGE=debian:bookworm-slim
# Name an image that holds /understudy to use that binary and compile nothing.
ARG BINARY_IMAGE=build

FROM ${RUST_IMAGE} AS build
WORKDIR /source
COPY . .
# Burn takes most of the time, so its artefacts outlive a change to the source. Cargo goes by file
# times, and would otherwise take an older checkout for the one it has already built.
RUN --mount=type=cache,id=understudy-registry,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=understudy-target,target=/source/target,sharing=locked \
    find */src -name '*.rs' -exec touch {} + \
    && cargo build --release --locked \
    && cp target/release/understudy /understudy

FROM ${BINARY_IMAGE} AS binary

FROM ${BASE_IMAGE}
# What a GPU's Vulkan driver needs besides the loader.
ARG GPU_PACKAGES=
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libvulkan1 ${GPU_PACKAGES} \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes the owner and mode of the folder that it covers. The learner may be any user.
RUN install -d -o 10001 -g 10001 /replay /secrets /tokens/actor /tokens/watcher \
    && install -d -m 1777 /runs
COPY --from=binary /understudy /usr/local/bin/
COPY --chmod=755 deploy/image/ /usr/local/bin/
COPY examples/ /config/
RUN chmod -R a+rX /config

USER 10001:10001
WORKDIR /runs
# Vulkan drivers write caches under HOME, and complain without XDG_RUNTIME_DIR.
ENV HOME=/tmp XDG_RUNTIME_DIR=/tmp UNDERSTUDY_HEALTH_FILE=/tmp/health
HEALTHCHECK --interval=5s --timeout=10s --start-period=60s CMD ["understudy", "health"]
ENTRYPOINT ["understudy"]
