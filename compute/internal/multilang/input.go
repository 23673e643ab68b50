package multilang

import (
	"encoding/json"
	"io"
	"sync"

	"tusker/coord/wakeup"
)

const (
	// maxAnswerBytes of task ids may wait for a child that asks for them and does not read.
	maxAnswerBytes = 16 << 20
	// maxSpareBytes is the largest buffer that is kept for the next write.
	maxSpareBytes = 1 << 20
)

// input is a child's standard input. Adding to it never waits, so its callers bound it.
// What gathers during one write goes out in the next, task ids first.
type input struct {
	wakeup chan struct{}

	mu                sync.Mutex
	answers, messages []byte
}

// send adds one message, which build appends.
func (in *input) send(build func([]byte) []byte) (size int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	before := len(in.messages)
	in.messages = append(build(in.messages), terminator...)
	in.wake()
	return len(in.messages) - before
}

func (in *input) answer(tasks []int) {
	text, _ := json.Marshal(tasks) // Numbers cannot fail.
	in.mu.Lock()
	defer in.mu.Unlock()
	in.answers = append(append(in.answers, text...), terminator...)
	in.wake()
}

func (in *input) overflowing() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.answers) > maxAnswerBytes
}

func (in *input) wake() {
	wakeup.Send(in.wakeup)
}

// write returns when the pipe breaks. The reader of the child's output finds out why.
func (in *input) write(pipe io.Writer, exited <-chan struct{}) {
	var buffer []byte
	for {
		select {
		case <-in.wakeup:
		case <-exited:
			return
		}
		in.mu.Lock()
		if len(in.answers) > 0 {
			buffer, in.answers = in.answers, buffer
			in.wake()
		} else {
			buffer, in.messages = in.messages, buffer
		}
		in.mu.Unlock()
		if len(buffer) > 0 {
			if _, err := pipe.Write(buffer); err != nil {
				return
			}
		}
		if buffer = buffer[:0]; cap(buffer) > maxSpareBytes {
			buffer = nil
		}
	}
}
