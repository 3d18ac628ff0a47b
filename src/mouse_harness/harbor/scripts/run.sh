# Run Mouse. Arguments: the installation directory, the log directory, `commit` or `no-commit`, then `mouse run` flags.
root=$1
log_directory=$2
commit_mode=$3
shift 3
bundle=$root/mouse
export MOUSE_HOME="$root/home" MOUSE_GIT_BIN="$bundle/bin/git" MOUSE_PYTHON="$bundle/bin/python"
if [ -f "$bundle/bin/opencode" ]; then
  export MOUSE_OPENCODE_BIN="$bundle/bin/opencode"
  if [ ! -w "$HOME" ] || ! mkdir -p "$HOME/.cache" 2>/dev/null; then
    export XDG_CONFIG_HOME="$root/xdg/config" XDG_DATA_HOME="$root/xdg/data"
    export XDG_STATE_HOME="$root/xdg/state" XDG_CACHE_HOME="$root/xdg/cache"
  fi
fi

# Many images have no CA certificates.
ca_bundle=$SSL_CERT_FILE
for file in /etc/ssl/cert.pem /etc/pki/tls/cert.pem /etc/ssl/certs/ca-certificates.crt /etc/ssl/ca-bundle.pem; do
  if [ -s "$file" ]; then ca_bundle=$file; fi
done
if [ -z "$ca_bundle" ]; then export SSL_CERT_FILE="$bundle/certificates.pem"; fi

# An image with no WORKDIR starts in /, and the root directory cannot be a workspace.
if [ "$PWD" = / ]; then
  cd /app 2>/dev/null || { mkdir -p "$root/work" && cd "$root/work"; } || exit 1
fi

mkdir -p "$log_directory"
"$bundle/bin/python" -m mouse_harness run --instruction-file "$root/task.md" --format text --auto \
  --config-home "$root/config" "$@" </dev/null >>"$log_directory/mouse.txt" 2>"$root/errors" &
echo $! >"$root/pid"
wait $!
exit_code=$?
: >"$root/pid"
cat "$root/errors" >>"$log_directory/mouse.txt"

# Every verdict, including an exhausted budget, counts as a completed trial.
case $exit_code in 0 | 3 | 4 | 5 | 6) exit_code=0 ;; *) cat "$root/errors" >&2 ;; esac
if [ "$commit_mode" = commit ]; then
  "$bundle/bin/python" -m mouse_harness.harbor commit || exit_code=1
fi
rm -f "$root/pid"
exit $exit_code
