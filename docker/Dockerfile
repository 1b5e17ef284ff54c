# One image for the job, the Ray head, the Ray workers and the submitter. From the root of the project:
#   docker build -f docker/Dockerfile -t hct-job:cpu .
#   docker build -f docker/Dockerfile -t hct-job-gpu:gpu --build-arg EXTRAS=gpu .

# Debian with Python 3.11 or later. Every node of one Ray cluster needs the same version of Python.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
# Any of gpu, gs and az, separated by commas. With gpu the GPU builds take the place of the CPU builds, and the CUDA
# libraries come as Python packages.
ARG EXTRAS=""
ENV UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /src
COPY pyproject.toml constraints.txt ./
# The optional secret `ca` holds the certificates of a package proxy.
RUN --mount=type=secret,id=ca,required=false \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca SSL_CERT_FILE=/run/secrets/ca; fi \
    && python -m venv /opt/uv \
    && /opt/uv/bin/pip install --quiet --no-cache-dir --disable-pip-version-check uv==0.14.0 \
    && python -m venv --without-pip /opt/hct \
    && /opt/uv/bin/uv pip install --quiet --python /opt/hct/bin/python -c constraints.txt -r pyproject.toml \
        ${EXTRAS:+--extra "$EXTRAS"}
COPY README.md ./
COPY hct hct
COPY job job
RUN --mount=type=secret,id=ca,required=false \
    if [ -s /run/secrets/ca ]; then export SSL_CERT_FILE=/run/secrets/ca; fi \
    && /opt/uv/bin/uv pip install --quiet --python /opt/hct/bin/python --no-deps --prefix /opt/project .

FROM ${BASE_IMAGE}
# LightGBM needs libgomp, and KubeRay's probes need wget unless the cluster states its rayVersion.
# A login shell, which KubeRay can be set to use, resets PATH.
# Without ray_bootstrap_config.yaml a Ray head asks the clouds' metadata services where it runs.
RUN apt-get update -qq \
    && apt-get install -y -qq --no-install-recommends libgomp1 wget \
    && rm -rf /var/lib/apt/lists/* \
    && echo 'PATH=/opt/hct/bin:$PATH' > /etc/profile.d/hct.sh \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /home/hct hct \
    && mkdir /home/hct \
    && echo '{}' > /home/hct/ray_bootstrap_config.yaml
# Two layers, so that a change to the code leaves the large one as it is.
COPY --from=build /opt/hct /opt/hct
COPY --from=build /opt/project /opt/hct
# HOME is read-only, and all that libraries would keep there goes to /tmp.
# Some Kubernetes services mount the GPU driver at /usr/local/nvidia.
ENV PATH=/opt/hct/bin:$PATH \
    HOME=/home/hct \
    XDG_CACHE_HOME=/tmp/cache \
    CUDA_CACHE_PATH=/tmp/cache/cuda \
    KERAS_HOME=/tmp/cache/keras \
    MPLCONFIGDIR=/tmp/cache/matplotlib \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PYTHONUNBUFFERED=1 \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=""
USER 10001:10001
WORKDIR /tmp
CMD ["hct-job", "--help"]
