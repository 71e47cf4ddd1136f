# From the repository's root:
#   docker build -f infra/Dockerfile -t dubio .
#   docker build -f infra/Dockerfile -t dubio:cuda --build-arg TORCH=cuda .
FROM python:3.11-slim-bookworm AS build

# PyPI's PyTorch brings its own CUDA libraries, so `cuda` needs no other base image, only the host's driver.
ARG TORCH=cpu
# Empty, `federation` or `encryption`.
ARG EXTRA=

ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 VIRTUAL_ENV=/opt/dubio
RUN pip install --no-cache-dir uv==0.13.15 && uv venv "$VIRTUAL_ENV"

WORKDIR /source
COPY pyproject.toml constraints.txt ./
RUN case "$TORCH" in \
        cpu) export UV_TORCH_BACKEND=cpu ;; \
        cuda) ;; \
        *) echo "TORCH is cpu or cuda, not $TORCH." >&2; exit 1 ;; \
    esac && \
    uv pip install --requirements pyproject.toml --constraints constraints.txt ${EXTRA:+"--extra=$EXTRA"}

COPY . .
RUN uv build --wheel --out-dir /wheels


FROM python:3.11-slim-bookworm

RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp dubio && \
    install -d -o dubio -g dubio /var/lib/dubio

# Dubio has a layer of its own, so that a new release does not ship PyTorch again.
COPY --from=build /opt/dubio /opt/dubio
RUN --mount=from=build,source=/wheels,target=/wheels \
    pip --python /opt/dubio/bin/python install --no-cache-dir --no-index --no-deps /wheels/*.whl

# The loops are compiled here, for any processor, or each container would spend seconds on that as it starts.
ENV NUMBA_CPU_NAME=generic
RUN /opt/dubio/bin/python -c "import dubio.stream.decider, dubio.compiled; dubio.compiled.compile_all()"
ENV NUMBA_CACHE_LOCATOR_CLASSES=dubio.infra.precompiled.ReadOnlyLocator

# With HOME in /tmp, only that and Dubio's own home need to be writable.
ENV PATH=/opt/dubio/bin:$PATH PYTHONUNBUFFERED=1 HOME=/tmp DUBIO_HOME=/var/lib/dubio

# By number, or Kubernetes cannot tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/dubio
ENTRYPOINT ["dubio"]
