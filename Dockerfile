FROM python:3.11-slim AS base
ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY . /usr/src/berth
# pip compiles bytecode now, which a read-only container could not do later.
RUN pip install --constraint /usr/src/berth/constraints.txt /usr/src/berth \
    && useradd --uid 10001 --create-home berth \
    && install --directory --owner berth --mode 700 /var/lib/berth/kube /var/lib/berth/flower
ENTRYPOINT ["berth"]

# Berth with a local control plane and kubectl, for docker-compose.yml.
FROM base AS sandbox
RUN pip install --constraint /usr/src/berth/constraints.txt "/usr/src/berth[sandbox]"
USER 10001
RUN python -c "from berth_cli.sandbox.control_plane import kubernetes_programs; \
from berth_cli.sandbox.redis_server import redis_program; \
redis_program(); print(kubernetes_programs())" > /home/berth/programs \
    && mkdir /home/berth/bin \
    && ln -s "$(cat /home/berth/programs)/kubectl" /home/berth/bin/kubectl
ENV PATH=/home/berth/bin:$PATH
CMD ["sandbox"]

# Berth alone: the default target.
FROM base AS berth
USER 10001
CMD ["--help"]
