package autojoin

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

var (
	// keyPattern matches a key, bare or in quotes, with its equals sign.
	keyPattern = regexp.MustCompile(`^"?([\w.-]+)"?\s*=`)
	// valuePattern matches a value in double quotes, in single quotes or in none.
	valuePattern = regexp.MustCompile(`(?s)^(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s"']\S*))(?:\s|$)`)
	escape       = regexp.MustCompile(`\\(["\\])`)
)

// parsePairs reads `key=value key="some \"value\""`. Its errors quote no part of a value, since a
// mistake leaves it unknown which parts are secret.
func parsePairs(text string) (map[string]string, error) {
	values, previous := map[string]string{}, ""
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		match := keyPattern.FindStringSubmatch(text)
		if match == nil && previous == "" {
			return nil, errors.New("an entry with an equals sign must be pairs of key=value")
		}
		if match == nil {
			return nil, fmt.Errorf("what follows the value of %s is not key=value; put a value with spaces in double quotes", previous)
		}
		key := match[1]
		if _, twice := values[key]; twice {
			return nil, fmt.Errorf("%s is given twice", key)
		}
		var err error
		if values[key], text, err = cutValue(text[len(match[0]):]); err != nil {
			return nil, fmt.Errorf("%s %w", key, err)
		}
		previous = key
	}
	return values, nil
}

// cutValue reads the value that follows an equals sign.
func cutValue(text string) (value, rest string, _ error) {
	trimmed := strings.TrimLeftFunc(text, unicode.IsSpace)
	// In "a= b=c", as an unset variable of a script leaves it, b=c is not the value of a.
	if trimmed == "" || trimmed != text && keyPattern.MatchString(trimmed) {
		return "", "", errors.New("has no value")
	}
	match := valuePattern.FindStringSubmatch(trimmed)
	if match == nil {
		return "", "", errors.New("has a value whose quotes do not enclose it")
	}
	inDouble, inSingle, bare := match[1], match[2], match[3]
	return escape.ReplaceAllString(inDouble, "$1") + inSingle + bare, trimmed[len(match[0]):], nil
}
