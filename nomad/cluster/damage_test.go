package cluster

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/caravan-scheduler/nomad/internal/fixture"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// A damage does something to a server's folder.
type damage func(t *testing.T, dir string)

func editing(pattern string, change func([]byte) []byte) damage {
	return func(t *testing.T, dir string) {
		fixture.Edit(t, must(filepath.Glob(dir + "/raft/" + pattern))(t)[0], change)
	}
}

func removing(name string) damage {
	return func(t *testing.T, dir string) { fixture.Check(t, os.RemoveAll(dir+"/raft/"+name)) }
}

func storing(write func(t *testing.T, s *storage, last uint64) error) damage {
	return func(t *testing.T, dir string) {
		s := must(openStorage(Config{Dir: dir, Logger: hclog.NewNullLogger()}))(t)
		defer s.Close()
		fixture.Check(t, write(t, s, must(s.logs.LastIndex())(t)))
	}
}

func TestDamagedFolderIsRefusedWithTheRemedy(t *testing.T) {
	const restore, upgrade = "nomad operator snapshot restore", "run the release that wrote it"
	const page = 4096 // in the fixture
	cut := func(size int) func([]byte) []byte { return func(data []byte) []byte { return data[:size] } }
	replace := func(old, with string) func([]byte) []byte {
		return func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(old), []byte(with)) }
	}
	for name, c := range map[string]struct {
		damage
		cause, remedy string
	}{
		"log missing":       {removing("raft.db"), "raft.db is gone", restore},
		"log empty":         {editing("raft.db", cut(0)), "it is empty", restore},
		"log's header cut":  {editing("raft.db", cut(100)), "raft.db is damaged", restore},
		"log cut short":     {editing("raft.db", cut(4*page)), "raft.db is damaged", restore},
		"log's pages zero":  {editing("raft.db", func(data []byte) []byte { clear(data[2*page:]); return data }), "raft.db is damaged", restore},
		"entry changed":     {editing("raft.db", replace("late", "lave")), "checksum does not match", restore},
		"snapshot missing":  {removing("snapshots"), "entry 1 is in neither", restore},
		"snapshot cut":      {editing("snapshots/*/state.bin", cut(500)), "CRC mismatch", restore},
		"snapshot changed":  {editing("snapshots/*/state.bin", replace("early", "earlx")), "CRC mismatch", restore},
		"its meta cut":      {editing("snapshots/*/meta.json", cut(20)), "meta.json is damaged", restore},
		"its index changed": {editing("snapshots/*/meta.json", replace(`"Index":`, `"Index":1`)), "meta.json is damaged", restore},
		"entry missing": {storing(func(_ *testing.T, s *storage, last uint64) error {
			return s.logs.DeleteRange(last-1, last-1)
		}), "is in neither", restore},
		"newer entry": {storing(func(_ *testing.T, s *storage, last uint64) error {
			return s.logs.StoreLog(&raft.Log{Index: last + 1, Term: 1, Data: []byte{state.FormatVersion + 1}})
		}), "it has format", upgrade},
		"newer snapshot": {storing(func(t *testing.T, s *storage, last uint64) error {
			_, network := raft.NewInmemTransport("")
			sink := must(s.snapshots.Create(raft.SnapshotVersionMax, last, 1, raft.Configuration{}, 1, network))(t)
			must(sink.Write([]byte{state.FormatVersion + 1}))(t)
			return sink.Close()
		}), "it has format", upgrade},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := config(t, "a", 1)
			cfg.Dir, cfg.Logger = fixture.Copy(t, fixture.All(t, nil)[0]+"/server"), hclog.NewNullLogger()
			c.damage(t, cfg.Dir)
			for range 2 { // a refusal must not prepare an empty start
				cfg.RPC = must(net.Listen("tcp", "127.0.0.1:0"))(t)
				cfg.RPCAdvertise = cfg.RPC.Addr().String()
				started, err := New(cfg, state.New())
				if err == nil {
					started.Close()
					t.Fatal("the server started")
				}
				if text := err.Error(); !strings.Contains(text, c.cause) || !strings.Contains(text, c.remedy) || !strings.Contains(text, cfg.Dir) {
					t.Fatalf("want %q and %q in: %v", c.cause, c.remedy, err)
				}
			}
		})
	}
}

func TestBackupThatIsCutOrChangedAnywhereIsRefused(t *testing.T) {
	backup := fixture.Read(t, fixture.All(t, nil)[0], "backup.snap")
	const gzipHeader = 10 // holds nothing of ours
	for i := len(backup) - 1; i > gzipHeader; i -= 97 {
		changed := bytes.Clone(backup)
		changed[i] ^= 0xff
		for how, data := range map[string][]byte{"cut": backup[:i], "changed": changed} {
			if _, err := CheckArchive(bytes.NewReader(data), io.Discard); err == nil {
				t.Errorf("a backup %s at byte %d was accepted", how, i)
			}
		}
	}
}

func TestServerWhoseFolderWasMovedAsideIsSentTheState(t *testing.T) {
	leader, others := roles(t, form(t, three(t)))
	leader.mustPut(t, "kept")
	others[0].stop()
	cfg := others[0].cfg
	cfg.Dir, cfg.RetryJoin = t.TempDir(), []string{leader.gossipAddr()}
	cfg.GossipBind = netip.MustParseAddrPort(others[0].gossipAddr())
	again := start(t, cfg)
	eventually(t, "the state, and a vote", func() bool {
		return again.has("kept") && hasServer(leader.raftServers(), again.id) && len(leader.raftServers()) == 3 && leader.voters() == 3
	})
}
