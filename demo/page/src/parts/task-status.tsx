import type { Task } from '../task.ts';

export function TaskStatus({ task }: { task: Task }) {
  const [activity, problem] = [task.activity.value, task.problem.value];
  const dismiss = () => {
    task.problem.value = undefined;
  };
  return (
    <>
      {problem && (
        <div class="status problem" role="alert">
          <div>
            <strong>{problem.title}</strong>
            <p>{problem.message}</p>
          </div>
          <button type="button" onClick={dismiss}>
            Dismiss
          </button>
        </div>
      )}
      {activity && (
        <div class="status activity">
          <span role="status">{activity.label}</span>
          {/* A full bar would look stuck while a stage has more to do. */}
          {activity.total && activity.done !== activity.total ? (
            <progress aria-label={activity.label} value={activity.done} max={activity.total} />
          ) : (
            <progress key="unknown" aria-label={activity.label} />
          )}
          <button type="button" onClick={() => task.cancel()}>
            Cancel
          </button>
        </div>
      )}
    </>
  );
}
