# Understudy's image, with Python and the environment added. docs/own-environment.md runs it.
ARG UNDERSTUDY_IMAGE=understudy:local
FROM ${UNDERSTUDY_IMAGE}

USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/python \
    && /opt/python/bin/pip install --no-cache-dir gymnasium
COPY --chown=10001 docking.py /opt/docking.py
ENV UNDERSTUDY_PYTHON=/opt/python/bin/python PYTHONPATH=/opt
USER 10001:10001
