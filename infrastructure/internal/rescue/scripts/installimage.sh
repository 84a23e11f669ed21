# A job that installs with installimage. No disk is written until the image is known to be good.
image=$(cat image)
if [ -e secret/download ]; then
  stage "fetching the image"
  curl --fail --silent --show-error --location --retry 3 --proto-redir "=$(cat protocols)" --config secret/download --output "$image" ||
    die "the image could not be fetched"
fi
[ -f "$image" ] || die "there is no file $image in the rescue system"
while read -r algorithm want; do
  stage "verifying the image"
  got=$("${algorithm}sum" <"$image" | cut -d' ' -f1)
  [ "$got" = "$want" ] || die "the image has the checksum $algorithm:$got, not $algorithm:$want"
done <checksums

begin_writing
stage "running installimage"
rm -f /root/debug.txt
installimage=/root/.oldroot/nfs/install/installimage
[ -x "$installimage" ] || installimage=installimage
# The x skips a countdown.
TERM=xterm "$installimage" -a -c "$PWD/config" -x "$PWD/secret/post-install" <<<x >output 2>&1 &
installer=$!

explain() {
  tail -n 15 /root/debug.txt 2>/dev/null || true
  tail -n 40 output
  die "$1"
}

# Given a bad configuration, installimage opens an editor again and again, even with -a.
while kill -0 "$installer" 2>/dev/null; do
  if grep -qs 'ERROR:' /root/debug.txt && ! grep -qs 'Starting installation' output; then
    explain "installimage refused its configuration: $(grep -m 1 'ERROR:' /root/debug.txt)"
  fi
  sleep 0.5
done
wait "$installer" || explain "installimage failed"
grep -q 'INSTALLATION COMPLETE' output || explain "installimage did not complete"

# installimage reports success whatever becomes of the post-install script.
cat output /root/debug.txt 2>/dev/null | tr -d '\r' >transcript || true
grep -aq "werft: finished $(cat claim)" transcript || explain "the post-install script failed"
sed -n 's/.*werft: host key /hostkey /p' transcript | sort -u >>report
