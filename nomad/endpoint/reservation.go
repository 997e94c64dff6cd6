package endpoint

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (s *Server) reservationRoutes() {
	query(s, "GET /v1/reservations", acl.ReadNode, listReservations)
	httpapi.HandleJSON(s.Mux, "PUT /v1/reservations", acl.WriteNode, s.reserveNodes)
	httpapi.Handle(s.Mux, "DELETE /v1/reservation/{name}", acl.WriteNode, s.deleteReservation)
}

func listReservations(r *request, tx state.ReadTx) (*page, error) {
	return listTable(r, tx, state.NodeReservations, httpapi.Listing[*model.NodeReservation]{
		Key: func(row *model.NodeReservation) httpapi.Key { return httpapi.Key{ID: row.Name} },
	})
}

func (s *Server) reserveNodes(r *request, in *model.NodeReservationRequest) (*model.NodeReservation, error) {
	if err := jobspec.ValidateNodeReservation(in); err != nil {
		return nil, httpapi.BadRequest("%w", err)
	}
	result, err := s.commit(r, state.ReserveNodes{Request: *in})
	if err != nil {
		return nil, err
	}
	return find(r, s.Store.Read(), state.NodeReservations, "reservation", result.Value)
}

func (s *Server) deleteReservation(r *request) (nothing, error) {
	return s.write(r, state.DeleteNodeReservation{Name: r.PathValue("name")})
}
