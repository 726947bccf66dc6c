-- Neither model sees race, but one marks down the north.
select
    applicant,
    race,
    {% if var('loses_labels', false) %} case when credit > 5 then repaid end as {% endif %} repaid,
    credit {% if var('uses_postcode', false) %} - case when north then 30 else 0 end {% endif %}
        > 40 as approved
from {{ ref('applications') }}
