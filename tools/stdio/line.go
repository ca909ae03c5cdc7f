package stdio

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"slices"
)

const (
	// MaxMessage bounds one line of input.
	MaxMessage = 32 << 20
	// keptEnd is how much is kept of each end of a longer line. Clients put the ID first or last.
	keptEnd = 200
)

// readLine returns only the two ends of a line that is too long. bufio.Scanner cannot go on after one.
func readLine(reader *bufio.Reader) (line []byte, tooLong bool, err error) {
	for {
		part, err := reader.ReadSlice('\n')
		line = append(line, part...)
		if tooLong = tooLong || len(line) > MaxMessage; tooLong {
			line = slices.Concat(line[:keptEnd], line[len(line)-keptEnd:])
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, tooLong, err
		}
	}
}

func findID(ends []byte) (id any) {
	if _, rest, found := bytes.Cut(ends, []byte(`"id":`)); found {
		_ = json.NewDecoder(bytes.NewReader(rest)).Decode(&id) // Without one, the error has no ID.
	}
	return id
}
