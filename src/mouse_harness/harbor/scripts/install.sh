# Extract the bundle and verify that it runs. Arguments: the installation directory, the engine.
set -e
install_directory=$1
engine=$2
cd "$install_directory"
if [ -f mouse.tar.gz ]; then
  mkdir mouse
  tar -xzof mouse.tar.gz -C mouse
  rm -f mouse.tar.gz
else
  chmod +x mouse/bin/* mouse/bin/search/* mouse/programs/* mouse/lib/ld.so 2>/dev/null || true
fi
if [ "$(cat mouse/processor)" != "$(uname -m)" ]; then
  echo "The bundle is for $(cat mouse/processor), but the container is $(uname -m). Run" \
    "'python -m mouse_harness.harbor pack FILE' on that architecture, and pass --ak bundle=FILE." >&2
  exit 1
fi
"$install_directory/mouse/bin/git" --version
"$install_directory/mouse/bin/python" -c 'import ssl, mouse_harness.api'
if [ "$engine" = opencode ] && [ ! -f mouse/bin/opencode ]; then
  echo "The bundle does not contain OpenCode. Rebuild it with pack --opencode." >&2
  exit 1
fi
