//! Postgres, S3, replicas and Kubernetes.

mod chart;
mod pods;
mod replicas;
mod stores;
