package shard

import (
	"go/build"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The table and all that it is built from, lowest first, as in docs/architecture.md.
func TestImportsPointDown(t *testing.T) {
	layers := []string{"internal/chunked", "internal/own", "clock", "internal/recording", "entry", "shard"}
	for i, folder := range layers {
		pkg, err := build.ImportDir(filepath.Join("..", folder), 0)
		require.NoError(t, err)
		for _, path := range pkg.Imports {
			if imported, ours := strings.CutPrefix(path, "github.com/xfetch/xfetch/"); ours {
				assert.True(t, slices.Contains(layers[:i], imported), "%s imports %s", folder, imported)
			}
		}
	}
}
