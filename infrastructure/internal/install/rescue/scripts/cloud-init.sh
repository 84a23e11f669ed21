# Says how far cloud-init has come. Its exit status differs between versions, so the text decides.
if ! command -v cloud-init >/dev/null; then
  echo "status absent"
  exit 0
fi
status=$({ cloud-init status 2>/dev/null || true; } | sed -n 's/^status: //p')
echo "status $status"
if [ "$status" = error ]; then
  { tail -n 200 /var/log/cloud-init-output.log || true; } | sed 's/^/log /'
fi
