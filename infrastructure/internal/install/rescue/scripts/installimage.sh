# A job that installs with installimage. No disk is written until the image is known to be good.
image=$(cat image)
if [ -e secret/download ]; then
  stage "fetching the image"
  # curl drops the Authorization header when it is redirected to another host, port or scheme.
  curl --globoff --fail --silent --show-error --location --retry 3 --proto-redir "=$(cat protocols)" --config secret/download --output "$image" ||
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
status=0
# The x skips a countdown.
TERM=xterm "$installimage" -a -c "$PWD/config" -x "$PWD/secret/post-install" <<<x >output 2>&1 || status=$?
touch /root/debug.txt

# last COUNT prints that many of the last lines that are not blank.
last() { tr '\r' '\n' | sed '/^[[:space:]]*$/d' | tail -n "$1"; }

# A failed step's own words are in debug.txt, just before this mark. What follows is the same for every failure.
until_failure() { sed '/=> FAILED/,$d' /root/debug.txt; }

# explain MESSAGE ends the job. It prints fewer lines than are kept of a log, with the likeliest cause last.
explain() {
  last 18 <output
  until_failure | last 18
  die "$1"
}

if [ "$status" != 0 ]; then
  cause=$(until_failure | last 1)
  if grep -aq '^Cancelled' output; then
    explain "installimage refused its configuration: $(grep -a -m 1 'ERROR:' /root/debug.txt || echo "$cause")"
  fi
  explain "installimage failed: $cause"
fi
grep -aq 'INSTALLATION COMPLETE' output || explain "installimage did not complete"

# installimage reports success whatever becomes of the post-install script.
cat output /root/debug.txt | tr -d '\r' >transcript
grep -aq "werft: finished $(cat claim)" transcript || explain "the post-install script failed"
sed -n 's/.*werft: host key /hostkey /p' transcript | sort -u >>report
