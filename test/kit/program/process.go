package program

// PID returns the id of the server's process.
func (s *Server) PID() int { return s.process.Pid }
