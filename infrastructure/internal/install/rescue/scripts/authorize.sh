# Arguments: add or remove, then a public key without a comment.
file=/root/.ssh/authorized_keys
umask 077
mkdir -p /root/.ssh
touch "$file"
{
  grep -v -F -- "$2" "$file" || true
  if [ "$1" = add ]; then echo "$2"; fi
} >"$file.new"
mv "$file.new" "$file"
