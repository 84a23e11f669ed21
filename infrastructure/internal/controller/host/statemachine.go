package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/hostaccess"
	"github.com/werft-capi/werft/infrastructure/internal/hostrecord"
	"github.com/werft-capi/werft/infrastructure/internal/install"
	"github.com/werft-capi/werft/internal/reconcile"
)

var reviewNeeded = reconcile.Event{Reason: infrav1.NeedsReviewReason, Action: "Verify", Warning: true}

// outcome is what a state's handler returns. A handler that waits for something other than the host returns a
// WaitError instead, which stops the state's deadline.
type outcome struct {
	// next is the state to enter. Empty means stay.
	next infrav1.HostState
	// progress says what is going on. A settled host has none.
	progress string
	// requeueAfter is when to run the handler again. With progress, it defaults to the poll interval.
	requeueAfter time.Duration
	// started says that a reboot or job has just begun, from which the deadline runs anew.
	started bool
	// failure gives up on the claim.
	failure *infrav1.HostFailure
}

// stops reports whether a check has decided the reconcile. Its caller goes on only after an empty outcome.
func (o outcome) stops() bool { return o != outcome{} }

func enter(state infrav1.HostState) (outcome, error) { return outcome{next: state}, nil }

func inProgress(format string, args ...any) (outcome, error) {
	return outcome{progress: fmt.Sprintf(format, args...)}, nil
}

// contactFailed reports a failed contact with the host as progress, so that the state's deadline keeps running.
func contactFailed(doing string, err error) (outcome, error) {
	if _, waiting := errors.AsType[*reconcile.WaitError](err); waiting {
		return outcome{}, err
	}
	return inProgress("%s: %s", doing, install.StableText(err))
}

func failure(reason, format string, args ...any) outcome {
	return outcome{failure: &infrav1.HostFailure{Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

type state struct {
	run func(context.Context) (outcome, error)
	// deadline is zero only where a host rests, or waits for a person.
	deadline time.Duration
	// overdue is the way out after the deadline. Nil fails the claim.
	overdue func(context.Context) (outcome, error)
}

// stateMachine runs the handler of a host's state. It alone changes the state and saves the record.
type stateMachine struct {
	*scope
	states   map[infrav1.HostState]state
	runner   reconcile.Runner
	claims   claimHandler
	releases releaseHandler
	verifier verifier
	timer    *timer
}

func (r *Reconciler) newStateMachine(s *scope) stateMachine {
	run, options := r.Runner.Runner, r.Options
	ssh := &hostaccess.SSH{Checker: s.checker, Secrets: r.Secrets, Dial: options.Dial}
	robot := hostaccess.Robot{Checker: s.checker, Secrets: r.Secrets, Accounts: r.Robot, Cache: &r.serverCache, Clock: r.Clock, Options: options}
	timer := &timer{host: s.host, record: &s.record.HostRecord, clock: r.Clock, poll: options.Poll}
	verifier := verifier{scope: s, cache: r.Client, ssh: ssh, robot: robot, options: options}
	reboots := rebooter{scope: s, ssh: ssh, robot: robot, verifier: verifier, timer: timer, recorder: r.Recorder, options: options}
	jobs := jobRunner{scope: s, ssh: ssh, verifier: verifier, apiReader: r.APIReader, options: options}
	keys := keyRotator{scope: s, ssh: ssh, runner: run, options: options}

	certificates := certificateRenewer{scope: s, ssh: ssh, runner: run, turns: &r.renewalTurns, options: options}
	claims := claimHandler{scope: s, ssh: ssh, verifier: verifier, runner: run, options: options}
	boots := bootHandler{scope: s, ssh: ssh, robot: robot, verifier: verifier, reboots: reboots, timer: timer, apiReader: r.APIReader, nodeSetup: r.NodeSetup, options: options}
	installs := installHandler{scope: s, ssh: ssh, jobs: jobs, keys: keys, apiReader: r.APIReader, nodeSetup: r.NodeSetup, options: options}
	provisioned := provisionedHandler{scope: s, ssh: ssh, robot: robot, verifier: verifier, reboots: reboots, keys: keys, certificates: certificates, options: options}
	releases := releaseHandler{scope: s, ssh: ssh, robot: robot, verifier: verifier, jobs: jobs, timer: timer, recorder: r.Recorder, options: options}

	// A reboot escalates by itself after each RebootTimeout. The deadline catches what keeps it from that.
	rebootDeadline := 2 * options.RebootTimeout
	states := map[infrav1.HostState]state{
		infrav1.HostAvailable:       {run: claims.awaitClaim},
		infrav1.HostPreparing:       {run: boots.prepare, deadline: 10 * time.Minute},
		infrav1.HostRescuing:        {run: boots.bootRescue, deadline: rebootDeadline},
		infrav1.HostInspecting:      {run: jobs.inRescue(installs.inspect), deadline: 10 * time.Minute},
		infrav1.HostPreProvisioning: {run: jobs.inRescue(installs.preProvision), deadline: options.InstallTimeout},
		infrav1.HostInstalling:      {run: jobs.inRescue(installs.install), deadline: options.InstallTimeout},
		infrav1.HostBooting:         {run: boots.bootSystem, deadline: rebootDeadline},
		infrav1.HostBootstrapping:   {run: boots.awaitCloudInit, deadline: 30 * time.Minute},
		infrav1.HostProvisioned:     {run: provisioned.maintain},
		infrav1.HostRebooting:       {run: provisioned.reboot, deadline: rebootDeadline},
		infrav1.HostFailed:          {run: claims.awaitReplacement},
		infrav1.HostNeedsReview:     {run: claims.awaitReview},
		infrav1.HostReleasing:       {run: releases.release, deadline: releaseTimeout, overdue: releases.releaseUncleaned},
		infrav1.HostRescuingToWipe:  {run: boots.bootRescue, deadline: rebootDeadline},
		infrav1.HostWiping:          {run: jobs.inRescue(releases.wipe), deadline: 72 * time.Hour},
	}
	return stateMachine{scope: s, states: states, runner: run, claims: claims, releases: releases, verifier: verifier, timer: timer}
}

// step runs the current state's handler and saves what came of it. It is done if the host is settled.
func (m stateMachine) step(ctx context.Context) (reconcile.Result, error) {
	record := m.record
	if _, err := m.host.Record(); err != nil {
		return reconcile.Result{}, reconcile.Waitf(infrav1.RecordDamagedReason, "%v: restore it from a backup, or remove it", err)
	}
	record.State = cmp.Or(record.State, infrav1.HostAvailable)
	from, oldReview := record.State, record.Review
	if _, known := m.states[from]; !known || (record.Claim == nil) != (from == infrav1.HostAvailable) {
		return reconcile.Result{}, reconcile.Waitf(infrav1.RecordDamagedReason, "this version does not know state %q with this claim: run the version that wrote it", from)
	}
	switch abandoned, err := m.claims.isAbandoned(); {
	case err != nil:
		return reconcile.Result{}, err
	case abandoned:
		return reconcile.Result{}, reconcile.Patch(ctx, m.runner.Client, m.host, hostrecord.RemoveFinalizers)
	case record.Revision > 0 && !equality.Semantic.DeepEqual(m.host.Status.Record, record.HostRecord):
		// Act only on a record that is in both its places. The write starts the next reconcile.
		return m.entered(), m.save(ctx, nil)
	}

	result, err := m.dispatch(ctx, m.states[from])
	m.apply(result, err)
	if err := m.save(ctx, err); err != nil {
		return reconcile.Result{}, err
	}
	if review := record.Review; review != nil && review != oldReview {
		reviewNeeded.Emit(m.runner.Recorder, m.host, "Server %d seems to be in other use: %s", m.host.Spec.ServerID, review.Finding)
	}
	switch {
	case record.State != from:
		m.announce(ctx, from, result.failure)
		return m.entered(), nil
	case err != nil:
		return reconcile.Result{}, err
	case result.progress == "":
		return reconcile.Result{RequeueAfter: result.requeueAfter}, nil
	default:
		return reconcile.InProgress(string(from), result.progress, cmp.Or(result.requeueAfter, m.timer.poll)), nil
	}
}

// dispatch runs what outranks a state's handler, then the handler, and then the way out if it is overdue.
func (m stateMachine) dispatch(ctx context.Context, current state) (outcome, error) {
	if m.record.Moved() {
		m.checker.RecordMove()
	}
	m.verifier.consumeConfirmation(ctx)
	m.record.RefreshCredentials(m.Consumer)
	interrupt := m.claims.interrupt
	if m.record.Wiping() {
		interrupt = m.releases.interruptWipe
	}
	if result, err := interrupt(ctx); err != nil || result.stops() {
		return result, err
	}
	if err := m.verifier.recheck(ctx); err != nil {
		return outcome{}, m.verifier.robot.AsWait(err)
	}
	result, err := current.run(ctx)
	switch {
	case err != nil || result.next != "" || result.failure != nil || result.started || current.deadline == 0 || !m.timer.timedOut(m.record.Since, current.deadline):
		return result, m.verifier.robot.AsWait(err)
	case current.overdue != nil:
		return current.overdue(ctx)
	case m.record.Claim.Credentials != nil && reconcile.HasReason(m.verifier.verify(ctx), infrav1.NeedsReviewReason):
		return outcome{}, m.verifier.reviewWait() // The state waited for a server that is no longer the claim's.
	}
	haltInstall(ctx, m.verifier.ssh)
	return failure(infrav1.DeadlineExceededReason, "state %s did not end within %s: %s", m.record.State, current.deadline, result.progress), nil
}

// apply changes the state and its deadline according to what the handler has returned.
func (m stateMachine) apply(result outcome, err error) {
	if result.failure != nil {
		result.next = m.recordFailure(result.failure)
	}
	if result.started || (!m.timer.counted && err == nil) {
		m.record.Misses = nil
	}
	if result.next != "" {
		m.record.Enter(result.next)
	}
	switch {
	case m.states[m.record.State].deadline == 0 || (err != nil && result.next == ""):
		m.record.Since = nil
	case result.started || m.record.Since == nil:
		m.record.Since = m.timer.now()
	}
}

// recordFailure notes a failure and returns the state that follows it.
func (m stateMachine) recordFailure(failure *infrav1.HostFailure) infrav1.HostState {
	failure.Time, m.host.Status.LastFailure = *m.timer.now(), failure
	if hostrecord.HostAtFault(failure) || m.record.Wiping() {
		m.record.Edit(func(host *infrav1.HetznerBareMetalHost) {
			metav1.SetMetaDataAnnotation(&host.ObjectMeta, infrav1.PermanentErrorAnnotation, failure.Time.UTC().Format(time.RFC3339))
		})
	}
	if m.record.Wiping() {
		setCondition(m.host, infrav1.CleanedCondition, metav1.ConditionFalse, infrav1.WipeFailedReason, "the disks were not wiped: "+failure.Message)
		return infrav1.HostAvailable
	}
	m.record.Claim.Failure = &infrav1.HostFailure{Reason: failure.Reason, Message: failure.Message, Step: failure.Step, Time: failure.Time} // Without its log.
	return infrav1.HostFailed
}

// save saves the record. The annotation that blocks a move is part of each save, since clusterctl waits only for
// objects that have it when it starts. handlerErr is what has kept the handler from going on.
func (m stateMachine) save(ctx context.Context, handlerErr error) error {
	m.record.Edit(setBlockMove(blockMoveMessage(m.scope, m.states[m.record.State], handlerErr)))
	return m.record.Save(ctx)
}

// entered is the result of a reconcile that has only saved a state, whose handler has yet to run.
func (m stateMachine) entered() reconcile.Result {
	if m.record.State == infrav1.HostProvisioned {
		return reconcile.Result{RequeueAfter: m.timer.poll}
	}
	return reconcile.InProgress(string(m.record.State), "entered state "+string(m.record.State), m.timer.poll)
}

// announce logs a change of state that has been saved, and emits its event. failure may be nil.
func (m stateMachine) announce(ctx context.Context, from infrav1.HostState, failure *infrav1.HostFailure) {
	log := ctrl.LoggerFrom(ctx, "from", from, "to", m.record.State, hostrecord.MachineKind, m.host.Consumer())
	if failure != nil {
		log.Info("Host failed", "reason", failure.Reason, "message", failure.Message)
		reconcile.Event{Reason: failure.Reason, Action: "ChangeState", Warning: true}.Emit(m.runner.Recorder, m.host, "%s", failure.Message)
		return
	}
	log.Info("Host state changed")
	reconcile.Event{Reason: string(m.record.State), Action: "ChangeState"}.Emit(m.runner.Recorder, m.host, "The state changed from %s to %s", from, m.record.State)
}
