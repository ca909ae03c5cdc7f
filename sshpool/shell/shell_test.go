package shell

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const testNonce = "abcdefghijkl"

func deframe(stream []byte, cuts func() int) (text []byte, marks []string) {
	frames := NewFrames(testNonce, func(data []byte) { text = append(text, data...) }, func(mark string) { marks = append(marks, mark) })
	for len(stream) > 0 {
		n := min(1+cuts(), len(stream))
		_, _ = frames.Write(bytes.Clone(stream[:n]))
		stream = stream[n:]
	}
	frames.Flush()
	return text, marks
}

func TestFramesSeparateTextAndMarksWhereverReadsEnd(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	lookalikes := []string{"\x1e", "\x1eabc", "\x1eabcdefghijk!", testNonce + "exit 0", "\n", "\x00", "text"}
	for range 2000 {
		var stream, wantText []byte
		var wantMarks []string
		for range random.IntN(12) {
			if piece := lookalikes[random.IntN(len(lookalikes))] + "."[:random.IntN(2)]; random.IntN(3) > 0 && (piece[0] != 'a' || !bytes.HasSuffix(wantText, []byte("\x1e"))) {
				stream, wantText = append(stream, piece...), append(wantText, piece...)
			} else {
				wantMarks = append(wantMarks, "exit "+strings.Repeat("7", random.IntN(3)))
				stream = append(stream, "\x1e"+testNonce+wantMarks[len(wantMarks)-1]+"\n"...)
			}
		}
		text, marks := deframe(stream, func() int { return random.IntN(20) })
		if !bytes.Equal(text, wantText) || !slices.Equal(marks, wantMarks) {
			t.Fatalf("%q gave %q and %q", stream, text, marks)
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("a\x1e"+testNonce+"options e\n\x1e"+testNonce+"line a\n\x1e"+testNonce+"saved\n\x1e"+testNonce+"exit 1\nb\x1e"), uint8(3))
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		wantText, wantMarks := deframe(stream, func() int { return len(stream) })
		if text, marks := deframe(stream, func() int { return int(size) }); !bytes.Equal(text, wantText) || !slices.Equal(marks, wantMarks) {
			t.Errorf("in pieces: %q and %q; whole: %q and %q", text, marks, wantText, wantMarks)
		}
		capture := NewCapture(testNonce, func(int, []byte) {})
		capture.Feed(Stdout, stream)
		capture.Feed(Stderr, stream)
		if state := capture.Outcome().State; state != nil {
			new(State).Next(state, string(stream))
		}
	})
}

func FuzzParseTask(f *testing.F) {
	f.Add(`3 ,cancelled, web 10 20 cccccccccccc.1. 7 0 whole {"format":1,"name":"aaaaaaaaaaaa","nonce":"bbbbbbbbbbbb"}`)
	f.Add(`running , - 0 - - 0 0 unknown {"format":2}`)
	f.Fuzz(func(t *testing.T, message string) {
		task, err := parseTask(message)
		if err == nil && (!ValidName(task.Name) || len(task.Process.Tag) < 15 || task.Base[0] < 0 || task.Base[1] < 0 || task.Format > Format) {
			t.Errorf("%q was read as %+v", message, task)
		}
	})
}

func TestQuotedTextStaysText(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var script, want strings.Builder
	for range 300 {
		word := make([]byte, random.IntN(20))
		for i := range word {
			if word[i] = byte(random.IntN(256)); random.IntN(2) == 0 {
				word[i] = "'\\\"$`!\n%0 "[random.IntN(10)]
			}
		}
		text := strings.ReplaceAll(string(word), "\x00", "")
		script.WriteString("printf %s " + Quote(text) + "\nprintf %b '" + escape(string(word)) + "'\n")
		want.WriteString(text + string(word))
	}
	for _, program := range []string{"sh", "bash"} {
		shell := exec.CommandContext(t.Context(), program, "-c", awaitSetup)
		shell.Env, shell.Stdin = []string{"LC_ALL=C"}, strings.NewReader("skipped\n"+setupLine(script.String()))
		if got, err := shell.Output(); err != nil || string(got) != want.String() {
			t.Errorf("%s printed %d bytes for %d: %v", program, len(got), want.Len(), err)
		}
	}
}

// A new TCP connection sends ten segments, and then waits a round trip.
func TestAResidentFitsIntoTheFirstFlight(t *testing.T) {
	script := (&Resident{name: testNonce, nonce: testNonce, Surveys: true}).script()
	for _, text := range []string{bootLineWith(script), setup(script)} {
		if len(text) > 14_000 {
			t.Errorf("%.30q... has %d bytes", text, len(text))
		}
	}
}

func TestEveryLoginShellPassesTheBootLineOn(t *testing.T) {
	want := strings.Repeat("it's \\\\ \\' \"$HOME\" `x` !! %s é\n", 100)
	for _, program := range []string{"sh", "bash", "zsh", "fish", "tcsh"} {
		t.Run(program, func(t *testing.T) {
			if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "" {
				t.Skip(err)
			}
			shell := exec.CommandContext(t.Context(), program, "-c", bootLineWith(call("printf %s", want)))
			shell.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
			if got, err := shell.Output(); err != nil || string(got) != ranEarly+helloOut+want {
				t.Errorf("it printed %.80q: %v", got, err)
			}
		})
	}
}
