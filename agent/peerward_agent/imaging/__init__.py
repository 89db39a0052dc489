"""Files and label tables in, cached cases out."""
