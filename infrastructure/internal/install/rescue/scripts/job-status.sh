# Arguments: DIR. The lock is looked at first, or a job that ends just then would seem to have died.
cd "$1" 2>/dev/null || exit 0
alive=true
if flock -n "$1.lock" true; then alive=false; fi
if [ -e exit ]; then
  echo "exit $(cat exit)"
elif $alive; then
  echo "running true"
elif [ -e pid ]; then
  echo "exit -1"
else
  exit 0
fi
if [ -e stage ]; then echo "stage $(cat stage)"; fi
if [ -e report ]; then sed 's/^/report /' report; fi
if [ -e /root/output.json ]; then echo "output $(head -c 8192 /root/output.json | tr -d '\n')"; fi
if [ -e exit ] || ! $alive; then
  # The first line may have lost the start by which a secret in it would be recognised.
  if [ "$(stat -c %s log)" -gt 65536 ]; then tail -c 65536 log | sed 1d; else cat log; fi | tr '\r' '\n' | sed 's/^/log /'
fi
