package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
)

// Owns reports whether a name is that of a file at the top of a data directory.
func Owns(name string) bool { return name == stateFile || name == lockFile || name == ballastFile }

// Dump prints such a file.
func Dump(w io.Writer, path string) error {
	if filepath.Base(path) != stateFile {
		_, err := fmt.Fprintln(w, "holds no data")
		return err
	}
	d, err := OpenExisting(filepath.Dir(path))
	if err != nil {
		return err
	}
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	return errors.Join(out.Encode(d.State()), d.Close())
}
