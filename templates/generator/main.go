// Command generator writes the cluster templates into the current directory, from its base/.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

func main() {
	for _, f := range flavors {
		if err := write(f); err != nil {
			fmt.Fprintf(os.Stderr, "generating %s: %v\n", f.file, err)
			os.Exit(1)
		}
	}
}

func write(f flavor) error {
	text, err := render(os.DirFS("."), f)
	if err != nil {
		return err
	}
	if err := os.WriteFile(f.file, []byte(text), 0o644); err != nil {
		return err
	}
	for _, alias := range f.aliases {
		if err := os.Remove(alias); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.Symlink(f.file, alias); err != nil {
			return err
		}
	}
	return nil
}
