package stage

// Doctor is todo.
type Doctor struct{}
