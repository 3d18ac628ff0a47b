# Terminate the run that run.sh started, and wait until its changes are committed. Argument: the installation directory.
root=$1
timeout_sec=20
pid=$(cat "$root/pid" 2>/dev/null)
if [ -n "$pid" ] && grep -qF "$root" "/proc/$pid/cmdline" 2>/dev/null; then
  kill "$pid"
fi
elapsed_sec=0
while [ -f "$root/pid" ] && [ $elapsed_sec -lt $timeout_sec ]; do
  sleep 1
  elapsed_sec=$((elapsed_sec + 1))
done
