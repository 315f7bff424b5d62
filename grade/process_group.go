package grade

import (
	"os/exec"
	"syscall"
)

// runInOwnGroup runs a command, and then ends every process that it started.
//
// The group's leader is a shell that waits on a pipe from this process, and kills the group when that
// closes. So the group also ends if this process is killed.
func runInOwnGroup(command *exec.Cmd) error {
	leader := exec.Command("sh", "-c", "read line; kill -s KILL 0")
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := leader.StdinPipe()
	if err != nil {
		return err
	}
	if err := leader.Start(); err != nil {
		return err
	}
	defer func() {
		_ = pipe.Close()
		_ = leader.Wait() // it has killed itself
	}()

	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: leader.Process.Pid}
	command.Cancel = func() error { return syscall.Kill(-leader.Process.Pid, syscall.SIGKILL) }
	return command.Run()
}
