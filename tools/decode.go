package tools

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxPattern bounds a regular expression.
const maxPattern = 4096

var kindInWords = map[string]string{
	"string": "a string", "number": "a number", "integer": "a whole number", "boolean": "true or false", "array": "a list of strings",
}

// arguments are a call's decoded arguments. The limits and the handler read the same values.
type arguments struct {
	tool  *tool
	value reflect.Value // points to the tool's argument struct
}

// decode fills a tool's argument struct. It is lenient about types, as clients
// and models send "5" for 5 and lists inside strings, and strict about names.
//
// mcp-go's BindArguments is neither. mapstructure's weak mode and spf13/cast change
// values in silence: both take 1.5 for 1, true for 1, and "010" for 8.
func (t *tool) decode(raw any) (arguments, error) {
	decoded := arguments{t, reflect.New(t.arguments)}
	given, ok := raw.(map[string]any)
	if !ok && raw != nil {
		return decoded, errors.New("the arguments must be a JSON object")
	}
	// What can be read is read even so, for the audit log.
	var names []string
	var fault error
	for _, f := range t.fields {
		names = append(names, f.name)
		switch value := given[f.name]; {
		case value == nil || value == "" && f.kind != "string":
			if f.required {
				fault = cmp.Or(fault, fmt.Errorf("%s needs the argument %s", t.name, f.name))
			}
		case !assign(decoded.value.Elem().FieldByIndex(f.index), value):
			fault = cmp.Or(fault, fmt.Errorf("%s must be %s, not %.60s", f.name, kindInWords[f.kind], fmt.Sprint(value)))
		}
	}
	for name := range given {
		if !slices.Contains(names, name) {
			return decoded, fmt.Errorf("unknown argument %.60q. %s takes: %s", name, t.name, strings.Join(names, ", "))
		}
	}
	return decoded, fault
}

func assign(to reflect.Value, value any) bool {
	if to.Kind() == reflect.Pointer {
		to.Set(reflect.New(to.Type().Elem()))
		to = to.Elem()
	}
	if to.Kind() == reflect.Slice {
		return assignList(to, value)
	}
	var text string
	switch value := value.(type) {
	case string:
		text = value
	case bool:
		text = strconv.FormatBool(value)
	case float64:
		text = strconv.FormatFloat(value, 'f', -1, 64)
	default:
		return false
	}
	if to.Kind() == reflect.String {
		to.SetString(text)
		return true
	}
	text = strings.TrimSpace(text)
	if to.Kind() == reflect.Bool {
		truth, err := strconv.ParseBool(text)
		to.SetBool(truth)
		return err == nil
	}
	number, err := strconv.ParseFloat(text, 64)
	if to.CanFloat() {
		to.SetFloat(number)
	} else if to.SetInt(int64(number)); number != math.Trunc(number) {
		return false
	}
	return err == nil && math.Abs(number) < 1<<53
}

func assignList(to reflect.Value, value any) bool {
	items, ok := value.([]any)
	// A glob such as "[ab]*" starts like a list, but is none.
	if text, _ := value.(string); !ok && (json.Unmarshal([]byte(text), &items) != nil || items == nil) {
		items = []any{value}
	}
	list := make([]string, len(items))
	for i, item := range items {
		if !assign(reflect.ValueOf(&list[i]).Elem(), item) {
			return false
		}
	}
	to.Set(reflect.ValueOf(list))
	return true
}

// argument returns the named argument, or its zero value if the tool has none.
func argument[T any](from arguments, name string) (value T) {
	for _, f := range from.tool.fields {
		if f.name == name {
			value, _ = reflect.TypeAssert[T](from.value.Elem().FieldByIndex(f.index))
		}
	}
	return value
}

// compile reads the regular expression in an argument. ^ and $ match at each line.
func compile(name, pattern string) (*regexp.Regexp, error) {
	if pattern == "" {
		return nil, nil
	}
	if len(pattern) > maxPattern {
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d", name, len(pattern), maxPattern)
	}
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, fmt.Errorf("%s is not a valid regular expression (RE2): %w. Put a backslash before brackets and the like", name, err)
	}
	return regexp.Compile("(?m)" + pattern)
}
