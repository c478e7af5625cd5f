#!/usr/bin/env bash
# tools.sh FOLDER cluster|compose
# Fetches what the virtual machine and the images are made of, unless the folder has it. Nothing is installed on this machine.
set -euo pipefail
tools=$1

# The virtual machine's kernel and programs. They are of Debian's unstable, for containerd 2, and no package's script runs.
if [ ! -d "$tools/root" ]; then
  rm -rf "$tools/partial"
  scripts/unpack-debian.sh sid "$tools/partial" linux-image-cloud-amd64 \
    base-files bash dash coreutils findutils grep sed tar util-linux mount libc-bin netbase iproute2 nftables socat \
    kmod liblzma5 apparmor containerd runc containernetworking-plugins podman aardvark-dns catatonit docker-compose
  chroot "$tools/partial" depmod "$(ls "$tools/partial/usr/lib/modules")"
  mv "$tools/partial" "$tools/root"
fi

# What stands in for the images of Docker Hub is built on this.
if [ ! -f "$tools/debian.tar" ]; then
  unshare --mount --pid --fork --mount-proc mmdebstrap --variant=apt --include=libstdc++6,libatomic1,passwd \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' trixie "$tools/partial.tar"
  mv "$tools/partial.tar" "$tools/debian.tar"
fi

[ "$2" = cluster ] || exit 0
[ -x "$tools/conda/bin/kubelet" ] ||
  micromamba create -q -y -p "$tools/conda" -c conda-forge \
    kubernetes-{server,node,client}=1.34 kubernetes-helm etcd coredns seaweedfs
# It enforces network policies.
[ -x "$tools/go/cmd" ] || CGO_ENABLED=0 GOBIN=$tools/go go install sigs.k8s.io/kube-network-policies/cmd@v0.8.0
