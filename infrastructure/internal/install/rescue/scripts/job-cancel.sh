# Arguments: DIR. Ends the job and removes its secrets.
cd "$1" 2>/dev/null || exit 0
for _ in $(seq 20); do
  if flock -n "$1.lock" true; then
    rm -rf secret /root/bootstrap.data
    exit 0
  fi
  if [ -e pid ]; then kill -KILL -- "-$(cat pid)" 2>/dev/null || true; fi
  flock -w 1 "$1.lock" true || true
done
die "the job does not end"
