# A job that runs the manager's pre-provision command.
require_rescue "$(cat boot)"
stage "running the pre-provision command"
./command || die "the pre-provision command ended with status $?"
