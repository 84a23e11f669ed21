package manual

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var repository = os.DirFS("../..")

// sources lists the repository's files with an extension, without build output and test data.
func sources(t *testing.T, extension string) []string {
	t.Helper()
	var files []string
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == "bin" || name == "dist" || entry.Name() == "testdata" || entry.IsDir() && name != "." && strings.HasPrefix(name, "."):
			return fs.SkipDir
		case path.Ext(name) == extension:
			files = append(files, name)
		}
		return nil
	})
	require.NoError(t, err)
	require.NotEmpty(t, files)
	return files
}

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := fs.ReadFile(repository, name)
	require.NoError(t, err)
	return string(content)
}
