package source_test

import (
	"io"
	"net"
	"strings"
	"testing"

	"tusker/compute/source"
	"tusker/compute/source/internal/sourcetest"
)

func send(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	must(t, err)
}

func TestSocketConnectsAgain(t *testing.T) {
	warnings := sourcetest.Warnings(t)
	server, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer server.Close()
	accept := func() *net.TCPConn {
		conn, err := server.Accept()
		must(t, err)
		return conn.(*net.TCPConn)
	}
	running := sourcetest.Receive(t, source.Socket{Address: server.Addr().String()})

	conn := accept()
	send(t, conn, "\xef\xbb\xbfone\r\n\ntw")
	wantValues(t, running.Take(t, 2), "one", "")
	send(t, conn, "o")
	must(t, conn.Close())
	wantValues(t, running.Take(t, 1), "two")
	if line := <-warnings; !strings.Contains(line, server.Addr().String()) {
		t.Errorf("logged %s", line)
	}

	conn = accept()
	send(t, conn, "three\nbroken of")
	wantValues(t, running.Take(t, 1), "three")
	must(t, conn.SetLinger(0))
	must(t, conn.Close())

	conn = accept()
	defer conn.Close()
	longest := strings.Repeat("x", 64<<20)
	send(t, conn, longest+"\r\n")
	wantValues(t, running.Take(t, 1), longest)
	send(t, conn, longest+"x\n")
	wantError(t, <-running.Ended, "longer than the limit of 64 MiB")
}

func TestSocketListens(t *testing.T) {
	listening := make(chan string)
	running := sourcetest.Receive(t, source.Socket{Address: ":0", Listen: true, OnListen: func(a string) { listening <- a }})
	address := <-listening
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", address)
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	slow, quick, browser := dial(), dial(), dial()
	send(t, browser, "POST / HTTP/1.1\r\nOrigin: null\r\n\r\nforged\n")
	if n, _ := browser.Read(make([]byte, 1)); n > 0 { // It returns when the source hangs up.
		t.Error("a browser was answered")
	}
	send(t, slow, "sl")
	send(t, quick, "quick\n")
	wantValues(t, running.Take(t, 1), "quick")
	send(t, slow, "ow\n")
	records := running.Take(t, 1)
	if wantValues(t, records, "slow"); records[0].Origin != slow.LocalAddr().String() {
		t.Errorf("the origin is %s", records[0].Origin)
	}
	running.Stop() // Open connections do not hold it up.
}
