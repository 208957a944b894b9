# From the repository's root:
#   docker build -f docker/Dockerfile --target gpu -t gpusmote:gpu .
#   docker build -f docker/Dockerfile --target cpu -t gpusmote:cpu .
# Both hold the command and Numba. `gpu` adds CuPy and FAISS, and needs a host with a driver for
# CUDA 13 and the NVIDIA Container Toolkit. Any user id works; the default is 10001.
# To pin the base as well as the packages, pass --build-arg BASE=python@sha256:...
# CUDA's libraries come as wheels, and the driver from the host, so both share a plain base.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS wheel
COPY . /source
RUN python -m venv /tools \
 && /tools/bin/pip install --no-cache-dir -r /source/docker/build.txt \
 && /tools/bin/pip wheel --no-cache-dir --no-build-isolation --no-deps -w /wheel /source

FROM ${BASE} AS runtime
RUN python -m venv /opt/venv \
 && useradd --uid 10001 --no-create-home --home-dir /tmp gpusmote \
 && install -d -m 1777 /data /var/cache/gpusmote
COPY docker/entrypoint /usr/local/bin/gpusmote
ENV PATH=/usr/local/bin:/opt/venv/bin:/usr/bin:/bin PYTHONUNBUFFERED=1
WORKDIR /data
ENTRYPOINT ["gpusmote"]
CMD ["--help"]

FROM runtime AS cpu
COPY docker/cpu.txt /opt/requirements.txt
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps --only-binary :all: -r /opt/requirements.txt
COPY --from=wheel /wheel /opt/wheel
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps /opt/wheel/*.whl && /opt/venv/bin/pip check \
 && /opt/venv/bin/python -c "from pyarrow.fs import S3FileSystem"
USER 10001:10001

FROM runtime AS gpu
COPY docker/gpu.txt /opt/requirements.txt
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps --only-binary :all: -r /opt/requirements.txt
COPY --from=wheel /wheel /opt/wheel
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps /opt/wheel/*.whl && /opt/venv/bin/pip check \
 && /opt/venv/bin/python -c "from pyarrow.fs import S3FileSystem"
# NVIDIA_VISIBLE_DEVICES is left unset, so a container sees only the GPUs that it was granted.
# Some Kubernetes providers mount the driver in /usr/local/nvidia.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001:10001
