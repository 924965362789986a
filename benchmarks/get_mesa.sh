#!/usr/bin/env bash
# Unpacks a recent Mesa from Debian's backports into a folder, with the shims that stand in for a GPU. Under a shim the
# real driver compiles and submits, but computes nothing. Nothing is installed.
#
#   benchmarks/get_mesa.sh FOLDER          for AMD, and Zink
#   benchmarks/get_mesa.sh FOLDER intel    also builds Intel's shim, which Debian does not package. That needs:
#       apt install g++ pkg-config bison flex libdrm-dev libexpat1-dev zlib1g-dev
set -euo pipefail
mkdir -p "$1"/{lists/partial,cache,debs,root}
cd "$1"

. /etc/os-release
suite=$VERSION_CODENAME-backports
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $VERSION_CODENAME" | sed -n 1p)
for kind in deb deb-src; do
  echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
done >sources.list
apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=- -o Dir::Cache="$PWD/cache"
  -o Dir::State::Lists="$PWD/lists" -o APT::Sandbox::User="$(id -un)")
"${apt[@]}" update

packages=(mesa-drm-shim mesa-libgallium mesa-vulkan-drivers libegl-mesa0 libglx-mesa0 libgbm1 libgl1-mesa-dri
  libdrm2 libdrm-amdgpu1 libdrm-intel1 libdrm-common)
(cd debs && "${apt[@]}" download "${packages[@]/%//$suite}")
for package in debs/*.deb; do dpkg -x "$package" root; done
ln -sfn "$(dirname "$(find root -name 'libEGL_mesa.so.0')")" lib

if [[ ${2:-} == intel ]]; then
  read -r address _ < <("${apt[@]}" source --print-uris mesa | grep -E 'orig\.tar\.[gx]z_? ' | tr -d "'")
  /usr/lib/apt/apt-helper -o APT::Sandbox::User="$(id -un)" download-file "$address" source.tar
  mkdir -p source && tar -xf source.tar -C source --strip-components=1
  python3 -m venv tools && tools/bin/pip install -q meson ninja mako pyyaml packaging
  export PATH=$PWD/tools/bin:$PATH
  meson setup build source -Dtools=drm-shim,intel -D{llvm,egl,glx,gbm,gles1,gles2}=disabled -Dopengl=false \
    -D{platforms,gallium-drivers,vulkan-drivers}=
  ninja -C build src/intel/tools/libintel_noop_drm_shim.so
  cp build/src/intel/tools/libintel_noop_drm_shim.so lib/
fi
