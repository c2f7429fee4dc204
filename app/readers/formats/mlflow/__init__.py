"""MLflow's two stores, `mlruns` folders and `mlflow.db`, read without MLflow. Start at `metrics`."""
