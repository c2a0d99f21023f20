// Package strictjson reads JSON that people wrote, and refuses it where encoding/json would lose a part.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"
)

// Decode reads one value into what a pointer names. White space alone leaves that as it is.
func Decode(data []byte, into any) error {
	if data = bytes.TrimPrefix(data, []byte("\uFEFF")); !utf8.Valid(data) {
		return errors.New("it is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(into); {
	case errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("its object does not end")
	case err != nil:
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more follows its object")
	}
	// A struct's fields match in any case, and a map's keys do not.
	return checkRepeats(json.NewDecoder(bytes.NewReader(data)), reflect.TypeOf(into).Elem().Kind() == reflect.Struct)
}

// checkRepeats reads a value that is known to be valid, and refuses an object that has a key twice.
func checkRepeats(decoder *json.Decoder, anyCase bool) error {
	first, err := decoder.Token()
	if _, nested := first.(json.Delim); !nested {
		return err
	}
	for seen := map[string]bool{}; decoder.More(); {
		if first == json.Delim('{') {
			token, _ := decoder.Token()
			key, _ := token.(string)
			name := key
			if anyCase {
				name = strings.ToLower(key)
			}
			if seen[name] {
				return fmt.Errorf("it has %.60q twice", key)
			}
			seen[name] = true
		}
		if err := checkRepeats(decoder, false); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}
