# Arguments: DIR BOOT_ID. Unpacks the tar on standard input into DIR and runs its file "run", detached,
# unless that has been done. The lock is held for as long as the job lives.
dir=$1
[ "$(boot_id)" = "$2" ] || die "the host has rebooted"
mkdir -p "${dir%/*}"
chmod 700 "${dir%/*}"
exec 9>"$dir.lock"
if [ -e "$dir/pid" ] || ! flock -n 9; then
  cat >/dev/null
  exit 0
fi
rm -rf "$dir"
mkdir "$dir"
cd "$dir"
tar -x -m --no-same-owner
[ -e complete ] || die "the upload was cut short"

# The last kill ends whatever the job left behind, such as installimage waiting in its editor.
setsid bash -c '
  echo $$ >pid.new && mv pid.new pid
  bash ./run 9>&-
  echo $? >exit.new
  rm -rf secret
  mv exit.new exit
  kill -KILL 0' </dev/null >log 2>&1 &
