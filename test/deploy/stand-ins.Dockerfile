# What the trials use in place of the images of Docker Hub, with as much of each as the project relies on.
FROM scratch AS debian
ADD debian.tar /
ENV PATH=/usr/local/bin:/usr/bin:/usr/sbin DEBIAN_FRONTEND=noninteractive

FROM scratch AS pause
COPY catatonit /
ENTRYPOINT ["/catatonit", "-P"]

FROM scratch AS coredns
COPY coredns /
ENTRYPOINT ["/coredns"]

FROM debian AS postgres
# Its compiler is left out, since an emulated machine loads images slowly.
RUN apt-get update && apt-get install -y --no-install-recommends postgresql-17 \
  && rm -rf /usr/lib/postgresql/17/lib/llvmjit* /usr/lib/*/libLLVM* /usr/lib/*/libz3* /var/lib/apt/lists/*
COPY postgres-entrypoint.sh /
ENV PATH=/usr/lib/postgresql/17/bin:$PATH PGDATA=/var/lib/postgresql/data
ENTRYPOINT ["bash", "/postgres-entrypoint.sh"]

FROM debian AS redis
RUN apt-get update && apt-get install -y --no-install-recommends redis-server && rm -rf /var/lib/apt/lists/*
ENTRYPOINT ["sh", "-c", "exec \"$0\" \"$@\" --protected-mode no"]

# It has the Node of the machine that builds it, and trusts what that machine trusts.
FROM debian AS node
COPY host /usr/local
RUN useradd --uid 1000 --create-home node
ENV NODE_EXTRA_CA_CERTS=/usr/local/ca.pem
