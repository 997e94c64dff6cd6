#!/usr/bin/env bash
# Fills dist/ with archives and Debian packages for this machine, and their checksums. Each argument,
# such as darwin/arm64, adds an archive of nomad built without cgo. "make dist" runs this.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
rm -rf dist
mkdir dist
module=$(go list -m)
# Files carry the time of the commit, not of the build.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}

# build PACKAGE FOLDER NAME puts a program in a folder of the stage, with the licences of all that is in it.
build() {
  go build -ldflags '-s -w' -o "$stage/$2/$3$(go env GOEXE)" "$1"
  cp LICENSE "$stage/$2"
  go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}} {{.Dir}}{{end}}{{end}}' "$1" | sort -u |
    while read -r path release dir; do
      printf '\n==== %s %s\n\n' "$path" "$release"
      find "$dir" -maxdepth 1 -type f -iregex '.*/\(licen[cs]e\|copying\|notice\)[^/]*' -print0 | sort -z | xargs -0r cat
    done | cat "$(go env GOROOT)/LICENSE" - >"$stage/$2/THIRD-PARTY"
  if [[ $1 == . ]]; then # which has the web UI
    printf '\n==== xterm.js\n\n' | cat - ui/static/xterm/LICENSE* >>"$stage/$2/THIRD-PARTY"
  fi
}

add_manual() { git ls-files -z README.md CONTRIBUTING.md 'website/docs/*' examples ':!*_test.go' | xargs -0 cp --parents -t "$stage/$1"; }

# archive FOLDER PLATFORM
archive() {
  local name=$1_${version}_${2/\//_}
  mv "$stage/$1" "$stage/$name"
  tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -czf "dist/$name.tar.gz" "$name"
}

# deb FOLDER PROGRAM DIRECTORY FIELD... packs the folder's program and documents, with whatever is already in its root.
deb() {
  local name=$1 program=$stage/$1/$2 root=$stage/$1.root glibc
  install -D -t "$root/$3" "$program"
  mkdir -p "$root/DEBIAN" "$root/usr/share/doc/$name"
  tar -C "$stage/$name" --exclude="./$2" -c . | tar -C "$root/usr/share/doc/$name" -x
  cp LICENSE "$root/usr/share/doc/$name/copyright"
  glibc=$(objdump -p "$program" | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -n 1)
  shift 3
  printf '%s\n' "Package: $name" "Version: $version" "Architecture: $(dpkg --print-architecture)" \
    "Maintainer: Caravan's developers" "Homepage: https://$module" 'Section: admin' 'Priority: optional' \
    "Installed-Size: $(du -sk --apparent-size "$root" | cut -f1)" "Depends: libc6 (>= $glibc)" "$@" >"$root/DEBIAN/control"
  dpkg-deb --root-owner-group -Zgzip --build "$root" dist >/dev/null
}

host=$(go env GOOS)/$(go env GOARCH)
CGO_ENABLED=1 build . caravan nomad
CGO_ENABLED=1 build ./plugins/nvidia caravan-device-nvidia nomad-device-nvidia
version=$("$stage/caravan/nomad" version -t '{{.Version}}')
add_manual caravan

# The package is not called nomad, or apt would take HashiCorp's for a newer version of it.
root=$stage/caravan.root
install -D -m 644 -t "$root/lib/systemd/system" packaging/nomad{.service,.socket,-port.service}
install -D -m 600 -t "$root/etc/nomad.d" packaging/nomad.hcl
chmod 700 "$root/etc/nomad.d" # it comes to hold keys, and exec tasks see /etc
install -D -t "$root/DEBIAN" packaging/debian/*
echo /etc/nomad.d/nomad.hcl >"$root/DEBIAN/conffiles"
deb caravan nomad usr/bin 'Conflicts: nomad' 'Recommends: ca-certificates' \
  'Suggests: caravan-device-nvidia, containernetworking-plugins, docker.io, git, iptables' \
  'Description: cluster scheduler with queues and gangs, for Nomad job files' \
  ' The server, node agent, command line and web UI, in the one program nomad.'
deb caravan-device-nvidia nomad-device-nvidia usr/lib/nomad/plugins 'Enhances: caravan' \
  'Description: NVIDIA GPU plugin for the Caravan cluster scheduler' \
  " Offers a node's GPUs to jobs and watches their health. It needs NVIDIA's driver."

# Slurm's commands are links to nomad. They have a package of their own, since they cannot be installed beside Slurm's.
root=$stage/caravan-slurm.root
"$stage/caravan/nomad" slurm link "$root/usr/bin" >/dev/null
for link in "$root"/usr/bin/*; do ln -sfn nomad "$link"; done
install -D -m 644 LICENSE "$root/usr/share/doc/caravan-slurm/copyright"
mkdir "$root/DEBIAN"
printf '%s\n' 'Package: caravan-slurm' "Version: $version" 'Architecture: all' "Maintainer: Caravan's developers" \
  "Homepage: https://$module" 'Section: admin' 'Priority: optional' "Depends: caravan (>= $version)" 'Conflicts: slurm-client' \
  "Description: Slurm's commands for the Caravan cluster scheduler" \
  ' sbatch, srun, salloc, squeue, scancel, sacct, sinfo and scontrol.' >"$root/DEBIAN/control"
dpkg-deb --root-owner-group -Zgzip --build "$root" dist >/dev/null

add_service() {
  cp packaging/nomad{.hcl,.socket,-port.service} "$stage/caravan"
  sed 's|/usr/bin/nomad|/usr/local/bin/nomad|' packaging/nomad.service >"$stage/caravan/nomad.service"
}
add_service
archive caravan "$host"
archive caravan-device-nvidia "$host"

for platform; do
  [[ $platform != "$host" ]] || continue
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} build . caravan nomad
  add_manual caravan
  [[ $platform != linux/* ]] || add_service
  archive caravan "$platform"
done

cd dist
sha256sum -- *.deb *.tar.gz | tee SHA256SUMS
