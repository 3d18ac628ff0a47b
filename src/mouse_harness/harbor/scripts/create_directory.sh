# Create an installation directory outside the workspace that permits execution.
# Print its path, followed by "tar" if tar and gzip are available or by "none" otherwise.
for parent in /installed-agent /var/tmp /tmp "$HOME"; do
  case "$parent/" in "$PWD"/*) continue ;; esac
  directory="$parent/mouse-agent-$$"
  mkdir "$directory" 2>/dev/null || continue
  if echo '#!/bin/sh' >"$directory/probe" && chmod +x "$directory/probe" && "$directory/probe" 2>/dev/null; then
    if command -v tar >/dev/null && command -v gzip >/dev/null; then echo "$directory tar"; else echo "$directory none"; fi
    exit 0
  fi
  rm -rf "$directory"
done
echo "No directory outside $PWD is writable and permits execution, so Mouse cannot be installed." >&2
exit 1
