mod actions;
mod decisions;
mod reported;
mod schedules;
mod webhooks;
