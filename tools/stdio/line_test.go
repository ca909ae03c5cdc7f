package stdio

import (
	"bufio"
	"io"
	"strings"
	"testing"
)

// Without its ID, the refusal would leave the client waiting.
func TestALongLineKeepsItsIDWhereverTheBufferEnds(t *testing.T) {
	const end = `","id":17}` + "\n"
	filling := strings.Repeat("x", MaxMessage+64<<10)
	for _, before := range []int{0, 5, 8, len(end)} {
		reader := bufio.NewReaderSize(io.MultiReader(strings.NewReader(filling[before:]), strings.NewReader(end+"next\n")), 64<<10)
		if line, tooLong, _ := readLine(reader); !tooLong || findID(line) != 17.0 {
			t.Errorf("with %d bytes of its end in the last full buffer, the ID is %v", before, findID(line))
		}
		if line, tooLong, _ := readLine(reader); tooLong || string(line) != "next\n" {
			t.Errorf("the next line is %q", line)
		}
	}
}
