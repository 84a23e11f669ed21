package nodesetup

import (
	"embed"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync"
)

//go:embed program/*.py
var program embed.FS

// cloud-init runs scripts in the order of their names. The bootstrap data's commands are in the one named runcmd.
const (
	prepareScriptName = "00-werft-prepare"
	reportScriptName  = "zz-werft-report"
)

const (
	programDir   = "/usr/local/lib/werft"
	reportScript = "#!/bin/sh\nexec /usr/bin/python3 " + programDir + " report\n"
	// cloud-init goes on after a script has failed, but skips one that is no longer executable.
	skipOthersOnFailure = `trap '[ $? = 0 ] || find "${0%/*}" -maxdepth 1 -type f ! -name ` + reportScriptName + ` -exec chmod -x {} +' EXIT`
)

var commentOrBlankLine = regexp.MustCompile(`(?m)^ *(#.*)?\n`)

// writeProgram returns the shell commands that write the program's files.
var writeProgram = sync.OnceValue(func() string {
	var commands strings.Builder
	files, _ := program.ReadDir("program") // Reading embedded files cannot fail.
	for _, file := range files {
		source, _ := program.ReadFile("program/" + file.Name())
		commands.WriteString(writeFile(file.Name(), commentOrBlankLine.ReplaceAllString(string(source), "")))
	}
	return commands.String()
})

// prepareScript returns the script that installs the program and runs it. It is no cloud-config, which cloud-init
// would have to merge with the bootstrap data's.
func prepareScript(s settings) (string, error) {
	encoded, err := json.Marshal(s) //nolint:gosec // The node needs the passwords.
	if err != nil {
		return "", fmt.Errorf("encoding the node's settings: %w", err)
	}
	return "#!/bin/sh\nset -e\n" + skipOthersOnFailure + "\numask 022\nmkdir -p " + programDir + "\n" + writeProgram() +
		"umask 077\n" + writeFile("settings.json", string(encoded)+"\n") +
		"umask 022\n/usr/bin/python3 " + programDir + " prepare\n", nil
}

// writeFile takes content that ends in a newline and has no line "EOF". JSON is a single line.
func writeFile(name, content string) string {
	return "cat >" + programDir + "/" + name + " <<'EOF'\n" + content + "EOF\n"
}
