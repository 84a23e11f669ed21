# A job that installs with the user's command. Its arguments and marker are those that CAPH defined.
begin_writing
stage "running the image command"
rm -f /root/output.json
install -m 600 secret/bootstrap-data /root/bootstrap.data
if [ -s secret/registry-token ]; then
  OCI_REGISTRY_AUTH_TOKEN=$(cat secret/registry-token)
  export OCI_REGISTRY_AUTH_TOKEN
fi
job=$PWD
status=0
(cd /root && "$job/command" "$(cat "$job/secret/url")" /root/bootstrap.data "$(cat "$job/hostname")" "$(cat "$job/devices")") >output 2>&1 || status=$?
rm -f /root/bootstrap.data
cat output
[ "$status" = 0 ] || die "the image command ended with status $status"
[[ $(grep -a . output | tail -n 1) == *IMAGE_URL_DONE* ]] || die "the image command's last line does not say IMAGE_URL_DONE"
