package installimage

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

var commandPattern = regexp.MustCompile(`^[a-z][a-z0-9._-]*$`)

// ReadCommand returns the program that an imageURLCommand names in dir.
func ReadCommand(dir, name string) ([]byte, error) {
	if !commandPattern.MatchString(name) {
		return nil, fmt.Errorf("imageURLCommand: %q must be a file name that matches %s", name, commandPattern)
	}
	program, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return nil, fmt.Errorf("imageURLCommand: mount the program into the manager's pod: %w", err)
	}
	return program, nil
}
