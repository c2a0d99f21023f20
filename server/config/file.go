package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/raftmq/raftmq/internal/notation"
)

const maxFileBytes = 1 << 20

// lineError places a mistake in the YAML file.
type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return e.err.Error() }

// atLine gives err the line of node, unless it has a more exact one.
func atLine(node *yaml.Node, err error) error {
	if _, placed := errors.AsType[*lineError](err); placed || err == nil {
		return err
	}
	return &lineError{line: node.Line, err: err}
}

type yamlValue interface {
	setYAML(*yaml.Node) (used bool, err error)
}

func loadFile(flags *pflag.FlagSet, file string, from origins) error {
	data, err := readFile(file)
	if err != nil {
		return fmt.Errorf("cannot read the configuration: %w", err)
	}
	return inFile(file, loadYAML(flags, data, func(key string, line int) { from[key] = fmt.Sprintf("%s:%d: %s", file, line, key) }))
}

// inFile adds the file, and the line if that is known, to a mistake.
func inFile(file string, err error) error {
	if placed, ok := errors.AsType[*lineError](err); ok {
		return fmt.Errorf("%s:%d: %w", file, placed.line, err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

func loadYAML(flags *pflag.FlagSet, data []byte, onUse func(key string, line int)) error {
	root, err := parseYAML(data)
	if err != nil || root == nil {
		return err
	}
	keys := slices.DeleteFunc(names(flags), func(key string) bool {
		_, isSetting := flags.Lookup(key).Value.(yamlValue)
		return !isSetting || key == fileSetting
	})
	return eachKey(root, keys, func(key string, node *yaml.Node) error {
		used, err := flags.Lookup(key).Value.(yamlValue).setYAML(node)
		if used {
			onUse(key, node.Line)
		}
		return err
	})
}

// parseYAML returns the one document in data, or nil if there is none.
func parseYAML(data []byte) (root *yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf(`%s; write "key: value" lines in UTF-8, with plain spaces: no tabs, non-breaking spaces or backquotes`,
				strings.TrimPrefix(err.Error(), "yaml: "))
		case isNull(document.Content[0]):
		case root != nil:
			return nil, atLine(&document, errors.New(`a second YAML document starts here; remove the "---"`))
		default:
			root = document.Content[0]
		}
	}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// eachKey visits the entries of a mapping that have a value, and refuses keys that are unknown or repeated.
func eachKey(node *yaml.Node, known []string, visit func(key string, value *yaml.Node) error) error {
	if node.Kind != yaml.MappingNode {
		return atLine(node, errors.New(`expected "key: value" lines, with a space after each colon`))
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		if !slices.Contains(known, key.Value) {
			return atLine(key, unknownKey(key.Value, known))
		}
		if first, repeated := lines[key.Value]; repeated {
			return atLine(key, fmt.Errorf("%q is already set on line %d; remove one of them", key.Value, first))
		}
		lines[key.Value] = key.Line
		if isNull(value) {
			continue
		}
		if err := visit(key.Value, value); err != nil {
			return fmt.Errorf("%s: %w", key.Value, err)
		}
	}
	return nil
}

func unknownKey(key string, known []string) error {
	if likely := Nearest(key, known); likely != "" {
		return fmt.Errorf("unknown key %q; did you mean %q?", key, likely)
	}
	return fmt.Errorf("unknown key %q; the keys are %s", key, strings.Join(known, ", "))
}

func readFile(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %s; is it the right file?", file, notation.FormatSize(maxFileBytes))
	}
	return data, err
}
