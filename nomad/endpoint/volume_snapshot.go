package endpoint

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/csi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// The routes of this file are about what only a provider keeps: snapshots, and its own list of volumes.

type snapshotsRequest struct {
	model.CSISnapshots
	Envelope
}

// headerSecrets returns the secrets that the request has for the plugin. A value may hold commas,
// so a part without a key belongs to the one before it.
func headerSecrets(r *request) (map[string]string, error) {
	secrets, last := map[string]string{}, ""
	for part := range strings.SplitSeq(r.Header.Get(model.CSISecretsHeader), ",") {
		switch key, value, paired := strings.Cut(part, "="); {
		case paired && key != "":
			secrets[key], last = value, key
		case last != "":
			secrets[last] += "," + part
		case part != "":
			return nil, httpapi.BadRequest("the header %s must hold key=value pairs with commas between them", model.CSISecretsHeader)
		}
	}
	return secrets, nil
}

// volumeWithSecrets returns a volume with its stored secrets, overridden by the header's and then by those given.
func (s *Server) volumeWithSecrets(r *request, tx state.ReadTx, stored *model.CSIVolume, given map[string]string) (*model.CSIVolume, error) {
	v, err := s.Keys.OpenVolume(r.Context(), tx, stored)
	if err != nil {
		return nil, err
	}
	sent, err := headerSecrets(r)
	secrets := map[string]string{}
	for _, layer := range []map[string]string{v.Secrets, sent, given} {
		maps.Copy(secrets, layer)
	}
	v.Secrets = secrets
	return v, err
}

// namedController returns the controller of ?plugin_id, if the caller may read plugins.
func (s *Server) namedController(r *request) (*csi.Controller, error) {
	if err := cmp.Or(r.Permit(r.Namespace), r.Require("", acl.ReadPlugin)); err != nil {
		return nil, err
	}
	if r.Param("plugin_id") == "" {
		return nil, httpapi.BadRequest("name the plugin with ?plugin_id")
	}
	controller, err := s.CSI.Controller(s.Store.Read(), r.Param("plugin_id"))
	return controller, pluginFailure(err)
}

func pageSize(r *request) (int32, error) {
	size, err := r.Uint("per_page")
	return int32(min(size, math.MaxInt32)), err
}

// hiddenFrom reports whether a provider's volume is registered in a namespace whose volumes the caller may not list.
func (s *Server) hiddenFrom(r *request, externalID string) bool {
	owner := state.VolumeWithExternalID(s.Store.Read(), r.Param("plugin_id"), externalID)
	return owner != nil && !r.Permits(owner.Namespace)
}

func (s *Server) listExternalVolumes(r *request) (*model.CSIExternalVolumes, error) {
	controller, err := s.namedController(r)
	size, sizeErr := pageSize(r)
	if err := cmp.Or(err, sizeErr); err != nil {
		return nil, err
	}
	page, err := controller.Volumes(r.Context(), size, r.Param("next_token"))
	if err != nil {
		return nil, pluginFailure(err)
	}
	page.Volumes = slices.DeleteFunc(page.Volumes, func(v *model.CSIExternalVolume) bool { return s.hiddenFrom(r, v.ExternalID) })
	return page, nil
}

func (s *Server) listSnapshots(r *request) (*model.CSISnapshots, error) {
	controller, err := s.namedController(r)
	size, sizeErr := pageSize(r)
	secrets, secretsErr := headerSecrets(r)
	if err := cmp.Or(err, sizeErr, secretsErr); err != nil {
		return nil, err
	}
	page, err := controller.Snapshots(r.Context(), "", size, r.Param("next_token"), secrets)
	if err != nil {
		return nil, pluginFailure(err)
	}
	page.Snapshots = slices.DeleteFunc(page.Snapshots, func(one *model.CSISnapshot) bool { return !s.mayListSnapshot(r, one) })
	return page, nil
}

func (s *Server) createSnapshots(r *request, in *snapshotsRequest) (*model.CSISnapshots, error) {
	if err := cmp.Or(r.Permit(r.Namespace), r.Require("", acl.ReadPlugin)); err != nil {
		return nil, err
	}
	if len(in.Snapshots) == 0 || len(in.Snapshots) > maxPerRequest || slices.Contains(in.Snapshots, nil) {
		return nil, httpapi.BadRequest(`send {"Snapshots": [...]} with 1 to %d snapshots`, maxPerRequest)
	}
	reply := &model.CSISnapshots{}
	for _, wanted := range in.Snapshots {
		snapshot, err := s.createSnapshot(r, wanted)
		if err != nil {
			return nil, pluginFailure(err)
		}
		reply.Snapshots = append(reply.Snapshots, snapshot)
	}
	return reply, nil
}

func (s *Server) createSnapshot(r *request, wanted *model.CSISnapshot) (*model.CSISnapshot, error) {
	tx := s.Store.Read()
	stored, err := find(r, tx, state.Volumes, "volume", state.Key(r.Namespace, wanted.SourceVolumeID))
	switch {
	case err != nil:
		return nil, err
	case wanted.Name == "":
		return nil, httpapi.BadRequest("a snapshot needs a name")
	case cmp.Or(wanted.PluginID, stored.PluginID) != stored.PluginID:
		return nil, httpapi.BadRequest("volume %q is of plugin %q, not %q", stored.ID, stored.PluginID, wanted.PluginID)
	}
	v, err := s.volumeWithSecrets(r, tx, stored, wanted.Secrets)
	if err != nil {
		return nil, err
	}
	controller, err := s.CSI.Controller(tx, v.PluginID)
	if err != nil {
		return nil, err
	}
	snapshot, err := controller.CreateSnapshot(r.Context(), v, wanted.Name, wanted.Parameters)
	if err != nil {
		return nil, err
	}
	return snapshot, s.ownSnapshot(r, v, snapshot)
}

func (s *Server) deleteSnapshot(r *request) (nothing, error) {
	controller, err := s.namedController(r)
	secrets, secretsErr := headerSecrets(r)
	if err := cmp.Or(err, secretsErr); err != nil {
		return nil, err
	}
	id := r.Param("snapshot_id")
	if id == "" {
		return nil, httpapi.BadRequest("name the snapshot with ?snapshot_id")
	}
	if err := s.permitSnapshot(r, controller, r.Param("plugin_id"), id, secrets); err != nil {
		return nil, pluginFailure(err)
	}
	if err := controller.DeleteSnapshot(r.Context(), id, secrets); err != nil {
		return nil, pluginFailure(err)
	}
	return s.write(r, state.ForgetSnapshot{PluginID: r.Param("plugin_id"), SnapshotID: id})
}
